"use strict";
// The HTTP client. The key is sent in a header and never in a cookie, which the host's other ports would receive too.

class ApiError extends Error {
  /** `status` is 0 if the server could not be reached. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The page's label for each parameter that the server's messages name in backticks. */
const PARAMETER_LABELS = {
  roles: "Role pack",
  speakers: "Speakers",
  channel_roles: "Role on each channel",
  language: "Language",
  query: "The search",
  since: "From",
  until: "To",
};

let pendingKeyPrompt = null;

/** An API key is kept until the tab closes. The generated token is shared by all tabs. */
function getApiKey() {
  return sessionStorage.getItem("key") ?? localStorage.getItem("key");
}

/** Store the token of the address that the server printed, and remove it from the address bar. */
function storeTokenFromUrl() {
  const token = new URLSearchParams(location.search).get("token");
  if (token === null) return;
  sessionStorage.removeItem("key");
  localStorage.setItem("key", token.replace(/[^!-~]/g, ""));
  history.replaceState(null, "", location.pathname + location.hash);
}

async function promptForKey(isToken, wasRejected) {
  const noun = isToken ? "token" : "API key";
  const attributes = { type: "password", required: true, maxlength: null, pattern: "\\s*[!-~]+\\s*" };
  const content = [
    wasRejected && el("p.problem", { role: "alert" }, `That ${noun} is not correct.`),
    createField(isToken ? "Token" : "API key", "key", "", attributes),
    isToken && el("p.hint", {}, "Paste the address that the server printed when it started, or the token at its end."),
  ];
  const values = await showFormDialog(`This server needs its ${noun}`, content, "Continue");
  if (!values) throw new ApiError(401, `This server needs its ${noun}. Reload the page to enter it.`);
  sessionStorage.removeItem("key");
  if (isToken) localStorage.setItem("key", values.key.replace(/.*token=/, ""));
  else sessionStorage.setItem("key", values.key);
  pendingKeyPrompt = null;
}

/** `body` is FormData or a JSON-serializable value. Uses XHR because fetch() reports no upload progress. */
async function requestApi(method, path, options = {}) {
  const { body, type = "json", onProgress, signal } = options;
  const request = new XMLHttpRequest();
  const key = getApiKey();
  const isJson = body !== undefined && !(body instanceof FormData);
  request.open(method, `api/${path}`);
  request.responseType = "blob";
  if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
  if (isJson) request.setRequestHeader("Content-Type", "application/json");
  if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  signal?.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(isJson ? JSON.stringify(body) : body);
  });
  if (request.status === 0) throw new ApiError(0, "The server cannot be reached.");
  if (request.status >= 400) {
    const { code, message } = await readError(request);
    if (request.status !== 401) throw new ApiError(request.status, formatMessage(message));
    const wasRejected = key !== null && (code === "invalid_token" || key === sessionStorage.getItem("key"));
    if (key === getApiKey()) await (pendingKeyPrompt ??= promptForKey(code === "invalid_token", wasRejected));
    return requestApi(method, path, options);
  }
  if (method !== "GET" && !onProgress) clearErrors();
  if (type === "blob") return request.response;
  return request.status === 204 ? null : JSON.parse(await request.response.text());
}

async function readError(request) {
  if (request.response.type !== "application/json") return { message: `The server answered ${request.status}.` };
  return JSON.parse(await request.response.text()).error;
}

/** Rewrite one of the server's messages in the page's terms. */
function formatMessage(message) {
  const text = message.replace(/`(\w+)`/g, (_, name) => `“${PARAMETER_LABELS[name] ?? name.replaceAll("_", " ")}”`);
  const startsWithFileName = /^[^:]*\.\w+: /.test(text);
  return startsWithFileName ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

/** Browsers cannot set a WebSocket's headers, so the key is percent-encoded in a subprotocol. */
function openSocket(path) {
  const key = (getApiKey() ?? "").replace(/[^\w-]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
  return new WebSocket(`api/${path}`, ["realtime", `openai-insecure-api-key.${key}`]);
}

async function downloadFile(path, name) {
  const blob = await requestApi("GET", path, { type: "blob" });
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Return "?name=value&..." for the non-empty `values`, or "" if there are none. */
function formatQuery(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));
  return query.size ? `?${query}` : "";
}

function sleep(seconds) {
  return new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
}
