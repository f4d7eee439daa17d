// A model of random weights that the page makes by itself, as a Hugging Face folder. Every device makes the same bytes.

export interface Shape {
  /** How a report names it. */
  name: string;
  width: number;
  feedForward: number;
  heads: number;
  kvHeads: number;
  layers: number;
  vocabulary: number;
}

interface Tensor {
  name: string;
  dimensions: number[];
  bytes: Blob;
}

/** In bfloat16. */
const ONE = 0x3f80;
const SIGN_AND_FRACTION = 0x807f;
const EXPONENT_OF_A_32ND = 0x3d00;

/** Makes bfloat16 values from 1/32 to 1/16, of either sign. It uses only integers, which no browser rounds. */
function randomValues(): (length: number) => Uint16Array<ArrayBuffer> {
  let state = 1;
  return (length) => {
    const values = new Uint16Array(length);
    for (let index = 0; index < length; index++) {
      // A linear congruential generator, whose high bits are the random ones.
      state = (Math.imul(state, 1664525) + 1013904223) | 0;
      values[index] = ((state >>> 16) & SIGN_AND_FRACTION) | EXPONENT_OF_A_32ND;
    }
    return values;
  };
}

function tensorsOf({ width, feedForward, heads, kvHeads, layers, vocabulary }: Shape): Tensor[] {
  const random = randomValues();
  const matrix = (name: string, rows: number, columns: number): Tensor => {
    return { name, dimensions: [rows, columns], bytes: new Blob([random(rows * columns)]) };
  };
  const norm = (name: string): Tensor => {
    return { name, dimensions: [width], bytes: new Blob([new Uint16Array(width).fill(ONE)]) };
  };
  const kvWidth = (width / heads) * kvHeads;
  const layer = [
    norm("input_layernorm"),
    matrix("self_attn.q_proj", width, width),
    matrix("self_attn.k_proj", kvWidth, width),
    matrix("self_attn.v_proj", kvWidth, width),
    matrix("self_attn.o_proj", width, width),
    norm("post_attention_layernorm"),
    matrix("mlp.gate_proj", feedForward, width),
    matrix("mlp.up_proj", feedForward, width),
    matrix("mlp.down_proj", width, feedForward),
  ];
  // All layers share their blobs, so the page holds only one layer's bytes.
  const copyOfLayer = (index: number) => layer.map((tensor) => ({ ...tensor, name: `layers.${index}.${tensor.name}` }));
  const allLayers = Array.from({ length: layers }, (_, index) => copyOfLayer(index)).flat();
  return [matrix("embed_tokens", vocabulary, width), ...allLayers, norm("norm")];
}

function safetensors(tensors: Tensor[]): BlobPart[] {
  const header: Record<string, unknown> = {};
  let offset = 0;
  for (const { name, dimensions, bytes } of tensors) {
    header[`model.${name}.weight`] = { dtype: "BF16", shape: dimensions, data_offsets: [offset, offset + bytes.size] };
    offset += bytes.size;
  }
  const text = JSON.stringify(header);
  return [BigUint64Array.of(BigInt(text.length)), text, ...tensors.map(({ bytes }) => bytes)];
}

/** Byte-level BPE without merges: a space, ASCII's visible characters, and fillers up to the vocabulary's size. */
function tokenizer({ vocabulary }: Shape): object {
  const spelling = (id: number) => (id === 32 ? "Ġ" : id > 32 && id < 127 ? String.fromCharCode(id) : `t${id}`);
  const vocab = Object.fromEntries(Array.from({ length: vocabulary }, (_, id) => [spelling(id), id]));
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, use_regex: true };
  return { added_tokens: [], pre_tokenizer: byteLevel, decoder: byteLevel, model: { type: "BPE", vocab, merges: [] } };
}

export function generateModel(shape: Shape): File[] {
  const config = {
    model_type: "llama",
    hidden_size: shape.width,
    intermediate_size: shape.feedForward,
    num_attention_heads: shape.heads,
    num_key_value_heads: shape.kvHeads,
    num_hidden_layers: shape.layers,
    vocab_size: shape.vocabulary,
    max_position_embeddings: 512,
    tie_word_embeddings: true,
    eos_token_id: 0,
  };
  return [
    new File([JSON.stringify(config)], "config.json"),
    new File([JSON.stringify(tokenizer(shape))], "tokenizer.json"),
    new File(safetensors(tensorsOf(shape)), "model.safetensors"),
  ];
}
