import initialize, { load } from "../wasm/simd128/samebit.js";
import { serve } from "./serve.js";

serve({ initialize, load });
