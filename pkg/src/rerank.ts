/** Reranking's request and reply, as Cohere, Jina, llama-server and vLLM spell them. */

export interface RerankParams {
  query: string;
  /** At most 2,048. */
  documents: ReadonlyArray<string | { readonly text: string }>;
  /** Ignored: an engine has one model. */
  model?: string;
  /** Returns only so many of the best. */
  top_n?: number | null;
  return_documents?: boolean | null;
  /** A document that does not fit beside the query is cut, unless this is false, which makes it an error. */
  truncate?: boolean | null;
  /** Cuts every document to so many tokens. */
  max_tokens_per_doc?: number | null;
  /** Puts one of the prefixes in the model's sentence-transformers files before the query. */
  prompt_name?: string | null;
}

export interface RerankResult {
  /** Among the request's documents. */
  index: number;
  /** The model's raw logit. */
  relevance_score: number;
  /** With `return_documents`. */
  document?: { text: string };
  /** Marks a document whose end the model has not seen. */
  truncated?: true;
}

export interface Ranking {
  object: "list";
  model: string;
  system_fingerprint: string;
  /** Best first; equal scores keep the documents' order. */
  results: RerankResult[];
  usage: { prompt_tokens: number; total_tokens: number };
}
