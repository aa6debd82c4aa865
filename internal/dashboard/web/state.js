// What all pages share: who is signed in, how to call the server, and how to ask for a redraw.

/** @typedef {{user: string, manages: boolean, namespace: string, kubernetes: boolean, version: string}} Session */

/**
 * A page loads its data every few seconds, and is drawn from the latest.
 * @typedef {{title: string, load: () => Promise<any>, view: (data: any) => import('./dom.js').Child, leave?: () => void}} Page
 */

export const state = {
  /** @type {Session | null} */
  session: null,
  /** Empty means all namespaces. */
  namespace: '',
  /** @type {Set<string>} */
  knownNamespaces: new Set(['default']),
  draw() {},
  async refresh() {},
  /** @param {string} [_reason] */
  signOut(_reason) {},
};

export const namespaceOrDefault = () => state.namespace || 'default';

// The credential is kept for this tab alone. A cookie would also go to every other port of this host.
export const credential = {
  get: () => sessionStorage.getItem('credential') ?? '',
  /** @param {string} value */
  set: (value) => sessionStorage.setItem('credential', value),
};

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Sends a request to a path relative to /ui/. Anything but a success is thrown as a Refusal.
 * @param {string} method @param {string} url @param {unknown} [body] @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
export async function send(method, url, body, signal = AbortSignal.timeout(35_000)) {
  const headers = { Authorization: `Bearer ${credential.get()}`, 'Content-Type': 'application/json' };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body), signal }).catch((error) => {
    throw error.name === 'AbortError' ? error : new Refusal(0, 'Recua does not answer.');
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Refusal(response.status, reply?.error?.message ?? `The server answered ${response.status}.`);
}

/** @param {string} method @param {string} url @param {unknown} [body] @returns {Promise<any>} */
export const call = async (method, url, body) => (await send(method, url, body)).json();

/**
 * A template tag that escapes its values for a URL.
 * @param {TemplateStringsArray} parts @param {...(string | number | boolean)} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** The base URL of the OpenAI API, as this browser reaches it. */
export const gatewayURL = () => new URL('../v1', location.href).href;
