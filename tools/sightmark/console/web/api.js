// Asking the console.

const AWAY = "the console does not answer; is its server running?";

export function address(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return `/api/${path}?${new URLSearchParams(pairs.filter(([, value]) => value != null))}`;
}

export async function ask(method, path, query, body) {
  const json = body === undefined ? {} : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  // A removal is also sent while the page closes.
  const response = await fetch(address(path, query), { method, keepalive: method === "DELETE", ...json }).catch(() => {
    throw new Error(AWAY);
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.error ?? response.statusText);
  return answer;
}

export const session = await ask("GET", "session");
export const pictureOf = (number, whole) => address("picture", { number, whole });

export function upload(path, query, file, onProgress = () => {}) {
  return new Promise((resolve, reject) => {
    if (file.size > session.most_bytes) throw new Error(`larger than the limit of ${session.most_bytes >> 20} MiB`);
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(new Error(`it could not be sent; is it a file, and is the server running?`));
    request.onload = () =>
      request.status === 200 ? resolve(request.response) : reject(new Error(request.response?.error ?? request.statusText));
    request.open("POST", address(path, query));
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.send(file);
  });
}
