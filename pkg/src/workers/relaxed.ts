import initialize, { load } from "../wasm/relaxed/samebit.js";
import { serve } from "./serve.js";

serve({ initialize, load });
