/** An error whose message is meant for the client. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const STATUS_BY_CODE: Partial<Record<string, number>> = {
  ERR_TENON_IMAGE_FORMAT: 415,
  ERR_TENON_IMAGE_CORRUPT: 422,
  ERR_TENON_IMAGE_TOO_LARGE: 413,
};

/** The client's fault as an `HttpError`, or undefined if the fault is the server's. */
export function asHttpError(error: unknown): HttpError | undefined {
  if (error instanceof HttpError) return error;
  const { code = '', message } = error as NodeJS.ErrnoException;
  const status = STATUS_BY_CODE[code];
  return status === undefined ? undefined : new HttpError(status, code, message);
}
