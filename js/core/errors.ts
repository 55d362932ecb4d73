/** Every `code` that Tenon puts on an error. docs/api.md says when each occurs. */
export type ErrorCode =
  | 'ERR_TENON_INVALID_HANDLE'
  | 'ERR_TENON_INVALID_ARGUMENT'
  | 'ERR_TENON_SHAPE'
  | 'ERR_TENON_DTYPE'
  | 'ERR_TENON_OUT_OF_RANGE'
  | 'ERR_TENON_OUT_OF_MEMORY'
  | 'ERR_TENON_IMAGE_FORMAT'
  | 'ERR_TENON_IMAGE_CORRUPT'
  | 'ERR_TENON_IMAGE_TOO_LARGE'
  | 'ERR_TENON_IO'
  | 'ERR_TENON_MODEL'
  | 'ERR_TENON_BACKEND'
  | 'ERR_TENON_UNSUPPORTED'
  | 'ERR_TENON_INTERNAL'
  | 'ABORT_ERR';

export interface TenonError extends Error {
  code: ErrorCode;
}

/** A URL that was taken for a path has lost one of its slashes. */
const PASSWORD = /([a-z]:[\\/]{1,2}[^\\/?#@\s:]*):(?!\d*[/?#])\S*@/gi;

function hidePasswords(text: string): string {
  return text.replace(PASSWORD, '$1:***@');
}

/** For work whose errors come from elsewhere, and may quote a URL. */
export async function withoutPasswords<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const seen = new Set<unknown>();
    for (let each = error; each instanceof Object && !seen.has(each); each = (each as Error).cause) {
      seen.add(each);
      for (const key of Object.getOwnPropertyNames(each)) {
        const value: unknown = Reflect.get(each, key);
        if (typeof value === 'string') Reflect.set(each, key, hidePasswords(value));
      }
    }
    throw error;
  }
}

export function tenonError(code: ErrorCode, message: string, cause?: unknown): TenonError {
  return Object.assign(new Error(hidePasswords(message), cause === undefined ? undefined : { cause }), {
    code,
  });
}

export function invalid(message: string): TenonError {
  return tenonError('ERR_TENON_INVALID_ARGUMENT', message);
}
