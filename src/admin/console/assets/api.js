// Calls to the admin API. Paths are relative, so the console also works under a proxy's prefix.

const TOKEN_KEY = 'anteroom admin token';
const TIMEOUT_MS = 10000;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  clear: () => sessionStorage.removeItem(TOKEN_KEY),
};

export class ApiError extends Error {
  /**
   * @param {number} status 0 when no answer came.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path What follows `/v1/`.
 * @param {{ body?: object, version?: string }} [options] `version` is an ETag that must still be current.
 * @returns {Promise<{ body: any, version: string | undefined }>}
 */
export async function call(method, path, { body, version } = {}) {
  // A header holds bytes, and the gateway reads them as UTF-8.
  const secret = String.fromCharCode(...new TextEncoder().encode(token.get() ?? ''));
  const headers = new Headers({ Authorization: `Bearer ${secret}` });
  if (body) headers.set('Content-Type', method === 'PATCH' ? 'application/merge-patch+json' : 'application/json');
  if (version) headers.set('If-Match', version);
  const request = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(`v1/${path}`, request).catch(() => {
    throw new ApiError(0, 'The gateway did not answer.');
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return { body: answer, version: response.headers.get('ETag') ?? undefined };
  throw new ApiError(response.status, answer?.detail ?? `The gateway answered ${response.status}.`);
}

/** @param {string} path */
export const read = async (path) => (await call('GET', path)).body;
