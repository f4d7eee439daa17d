import glue from "../wasm/threads/samebit.js";
import { joinPool } from "./join.js";

joinPool(glue);
