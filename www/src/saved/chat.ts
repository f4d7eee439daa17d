// The chat, kept in IndexedDB, since localStorage has no room for images.

import { isNumber, isText, listOf, objectOf } from "../shape.js";
import type { TokenLogprob, TopLogprob } from "../vendor/samebit/index.js";
import { isThisVersion, STORAGE_NAME, StorageErrors, VERSION } from "./record.js";

export interface Question {
  text: string;
  images: Blob[];
}

/** The reasoning, or the answer proper. */
export interface PartRecord {
  text: string;
  tokens: TokenLogprob[];
}

export interface AnswerRecord {
  model: string;
  format: "markdown" | "json";
  reasoning: PartRecord;
  content: PartRecord;
  /** The line below the answer, after the model's name. */
  figures: string;
  /** How many of the chat's first turns did not fit the context. */
  droppedTurns: number;
}

export interface TurnRecord {
  question: Question;
  answer: AnswerRecord;
}

const STORE = "records";
const KEY = "chat";
const DAMAGED_KEY = "chat-damaged";

const TOKEN_FIELDS = { id: isNumber, token: isText, logprob: isNumber, bytes: listOf(isNumber) };
const isToken = objectOf<TokenLogprob>({ ...TOKEN_FIELDS, top_logprobs: listOf(objectOf<TopLogprob>(TOKEN_FIELDS)) });
const isPart = objectOf<PartRecord>({ text: isText, tokens: listOf(isToken) });
const isTurn = objectOf<TurnRecord>({
  question: objectOf<Question>({ text: isText, images: listOf((image) => image instanceof Blob) }),
  answer: objectOf<AnswerRecord>({
    model: isText,
    format: (format) => format === "markdown" || format === "json",
    reasoning: isPart,
    content: isPart,
    figures: isText,
    droppedTurns: isNumber,
  }),
});
const isChat = objectOf({ version: isThisVersion, turns: listOf(isTurn) });

const errors = new StorageErrors("chat");
const database = new Promise<IDBDatabase>((resolve, reject) => {
  const opening = indexedDB.open(STORAGE_NAME);
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

/** Resolves to the request's result once it has been committed. */
async function transact(ask: (store: IDBObjectStore) => IDBRequest): Promise<unknown> {
  const transaction = (await database).transaction(STORE, "readwrite");
  const request = ask(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export async function savedChat(): Promise<TurnRecord[]> {
  try {
    const record = await transact((store) => store.get(KEY));
    if (record === undefined) return [];
    if (isChat(record)) return record.turns;
    await transact((store) => store.put(record, DAMAGED_KEY));
    await transact((store) => store.delete(KEY));
    errors.damaged(DAMAGED_KEY);
  } catch (cause) {
    errors.failed(cause);
  }
  return [];
}

export async function saveChat(turns: TurnRecord[]): Promise<void> {
  try {
    await transact((store) => store.put({ version: VERSION, turns }, KEY));
    errors.succeeded();
  } catch (cause) {
    errors.failed(cause);
  }
}
