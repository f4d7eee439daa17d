import { relaxed } from "../server/relaxed.js";
import { serve } from "./serve.js";

serve(relaxed);
