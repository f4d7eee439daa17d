import glue from "../wasm/simd128-threads/samebit.js";
import { joinPool } from "./join.js";

joinPool(glue);
