// The master's public API. The token goes in a header, which no other site can make a browser send.

export const Code = {
  INVALID: 3,
  NOT_FOUND: 5,
  DENIED: 7,
  EXHAUSTED: 8,
  UNAVAILABLE: 14,
  LOGIN: 16,
};

export class Refusal extends Error {
  /** @param {{code: number, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @returns {number} Anything but a refusal is a broken connection.
 */
export const codeOf = (error) => (error instanceof Refusal ? error.code : Code.UNAVAILABLE);
/** @param {unknown} error */
export const isPassing = (error) => [Code.UNAVAILABLE, Code.EXHAUSTED].includes(codeOf(error));
/** @param {unknown} error */
export const messageOf = (error) =>
  error instanceof Refusal ? error.message : "The master cannot be reached.";

/**
 * @param {string} method
 * @param {unknown} request Or a file.
 * @param {AbortSignal} [signal]
 */
export async function send(method, request, signal) {
  const token = localStorage.getItem("token");
  const file = request instanceof Blob;
  const response = await fetch(`/v1/${method}`, {
    method: "POST",
    headers: {
      "content-type": file ? "application/octet-stream" : "application/json",
      "x-requested-with": "console",
      ...(token && { authorization: `Bearer ${token}` }),
    },
    body: file ? request : JSON.stringify(request),
    signal,
  });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/**
 * @template {keyof v1.Calls} M
 * @param {M} method
 * @param {v1.Given<v1.Calls[M][0]>} request
 * @returns {Promise<v1.Calls[M][1]>}
 */
export async function call(method, request) {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 30_000);
  try {
    return await (await send(method, request, patience.signal)).json();
  } finally {
    clearTimeout(timer);
  }
}

/**
 * @template {keyof v1.Calls} M
 * @param {M} method
 * @param {v1.Given<v1.Calls[M][0]>} request
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<v1.Calls[M][1]>}
 */
export async function* stream(method, request, signal) {
  const body = /** @type {ReadableStream} */ ((await send(method, request, signal)).body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) {
      const { result, error } = JSON.parse(line);
      if (error) throw new Refusal(error);
      yield result;
    }
  }
}

/**
 * A list's pages, up to `most` of them.
 * @template {"ListAgents" | "ListCheckpoints" | "ListJobs" | "ListRuns"} M
 * @param {M} method
 * @param {v1.Given<v1.Calls[M][0]>} request
 * @param {number} most
 * @returns {Promise<v1.Calls[M][1][]>}
 */
export async function pages(method, request, most) {
  const all = [];
  let token = "";
  do {
    const page = await call(method, { ...request, page: { size: 1000, token } });
    all.push(page);
    token = page.next_page_token;
  } while (token && all.length < most);
  return all;
}

/** For `idempotency_key`. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * @param {string} text
 * @returns {string} As a field of bytes.
 */
export const toBase64 = (text) =>
  btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
/** @param {string} field */
export const fromBase64 = (field) => Uint8Array.from(atob(field), (each) => each.charCodeAt(0));
