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

export function tenonError(code: ErrorCode, message: string, cause?: unknown): TenonError {
  return Object.assign(new Error(message, cause === undefined ? undefined : { cause }), { code });
}

export function invalid(message: string): TenonError {
  return tenonError('ERR_TENON_INVALID_ARGUMENT', message);
}
