import { CertgenError } from "../errors.js";

/** The status of a request that was never sent, because the kubeconfig gave nothing to send it with. */
export const NO_CREDENTIAL = -1;

export class ApiError extends CertgenError {
  /** An earlier attempt at the same call got no clear answer, and may have been carried out. */
  mayHaveLanded = false;

  /** `status` is 0 if the server never answered. */
  constructor(
    readonly status: number,
    readonly cluster: string,
    message: string,
    remedy: string,
  ) {
    super({ code: "cluster", where: `cluster ${cluster}`, message, remedy });
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `.catch`: these statuses give undefined. */
export function undefinedOn(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  };
}

/** What a server answers, or fails to, while it restarts. */
export const UNAVAILABLE = [0, 500, 502, 503, 504];
