/** The server's routes as a `fetch` function. Nothing goes to the network, but for a `remote` and images' URLs. */

import { type Answerers, call, maySee } from "./answerers.js";
import { errorFields, SamebitError, toError } from "./error.js";
import { withFetchedImages } from "./images.js";
import { KINDS, QUERIES } from "./protocol.js";
import { query } from "./query.js";
import { closeWhenForgotten, Reply } from "./reply.js";

export async function engineFetch(
  answerers: Answerers,
  input: RequestInfo | URL,
  init?: RequestInit,
): Promise<Response> {
  const request = new Request(input, init);
  // A Request's own signal stops following the caller's once the Request is collected.
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
  try {
    signal?.throwIfAborted();
    return await answer(answerers, request, signal);
  } catch (cause) {
    signal?.throwIfAborted();
    const error = toError(cause);
    return Response.json(errorBody(error), { status: error.status });
  }
}

/** Goes by the end of the path, so that any base URL will do. */
async function answer(answerers: Answerers, request: Request, signal: AbortSignal | undefined): Promise<Response> {
  const path = new URL(request.url).pathname.replace(/\/$/, "");
  const kind = (["chat", "text", "embeddings", "rerank"] as const).find((name) => path.endsWith(KINDS[name]));
  const queried = QUERIES.find((ending) => path.endsWith(ending));
  const method = kind || queried ? "POST" : path.endsWith("/models") ? "GET" : undefined;
  if (method === undefined) {
    const message = `there is no route ${path}; try /v1/chat/completions, /v1/completions, /v1/embeddings, /v1/rerank or /v1/models`;
    throw new SamebitError({ code: "unknown_route", message, status: 404 });
  }
  if (request.method !== method) {
    const message = `${path} takes ${method}, not ${request.method}`;
    throw new SamebitError({ code: "method_not_allowed", message, status: 405 });
  }
  const sent = new Uint8Array(await request.arrayBuffer());
  const body = maySee(answerers) ? await withFetchedImages(sent, signal) : sent;
  if (queried) return Response.json(await query(answerers, queried, body, signal));
  if (!kind) return Response.json(await call(answerers, "modelList", [], signal));

  const reply = await Reply.open(answerers, kind, body, { signal });
  if (!reply.isStream) return Response.json(await reply.whole());
  return new Response(eventStream(reply), { headers: { "content-type": "text/event-stream" } });
}

function errorBody(cause: SamebitError): object {
  const { status: _, ...error } = errorFields(cause);
  return { error };
}

function eventStream(reply: Reply): ReadableStream<Uint8Array> {
  const pull = async (stream: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const send = (data: string): void => stream.enqueue(new TextEncoder().encode(`data: ${data}\n\n`));
    try {
      const chunks = await reply.chunks();
      for (const chunk of chunks) send(JSON.stringify(chunk));
      if (chunks.length > 0) return;
      send("[DONE]");
    } catch (cause) {
      reply.controller.signal.throwIfAborted();
      send(JSON.stringify(errorBody(toError(cause))));
    }
    reply.close();
    stream.close();
  };
  // Not the stream itself: its JS object may be collected while the browser still reads it.
  closeWhenForgotten(pull, reply);
  // With no room to read ahead, a body that is never read never starts its request.
  return new ReadableStream({ pull, cancel: (reason) => reply.controller.abort(reason) }, { highWaterMark: 0 });
}
