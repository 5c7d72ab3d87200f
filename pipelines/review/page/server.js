// Questions to the server.

// New at each load, since a duplicated tab would share anything that is stored.
export const TAB = crypto.randomUUID();

export class Away extends Error {
  message = "The server does not answer. Your edits are kept here: start it again, and go on.";
}

export class Conflict extends Error {}

export async function request(path, body) {
  const posted = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? posted : {}).catch(() => Promise.reject(new Away()));
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `the server failed with ${response.status}` }));
  const sentence = /^[a-z]+ /.test(error) ? error[0].toUpperCase() + error.slice(1) : error;
  throw new (response.status === 409 ? Conflict : Error)(`${sentence}.`);
}

export async function ask(path, body) {
  const response = await request(path, body);
  return response.json().catch(() => Promise.reject(new Away()));
}
