import { simd128 } from "../server/simd128.js";
import { serve } from "./serve.js";

serve(simd128);
