/** A session's messages, and how it makes room. */

import type { ChatMessage } from "../openai.js";
import { quotaError } from "./errors.js";

/** The tokens of a prompt that has these messages. */
export type Count = (messages: ChatMessage[]) => Promise<number>;

export class History {
  /** The initial prompts, or a first system message. They are never dropped. */
  kept: ChatMessage[] = [];
  /** Each holds what one call has added. */
  turns: ChatMessage[][] = [];
  usage = 0;

  get messages(): ChatMessage[] {
    return [...this.kept, ...this.turns.flat()];
  }

  copy(): History {
    return Object.assign(new History(), this, { turns: [...this.turns] });
  }

  add(turn: ChatMessage[]): void {
    const [first, ...rest] = turn;
    if (first?.role === "system") this.kept = [first];
    this.turns.push(first?.role === "system" ? rest : turn);
  }

  /**
   * Drops old turns if `pending` would leave less than a quarter of the window for an answer, and says whether it did.
   * It then frees half of the window, since every drop makes the engine compute the whole prompt again.
   */
  async makeRoom(pending: ChatMessage[], window: number, count: Count): Promise<boolean> {
    const tokensWithout = (dropped: number): Promise<number> =>
      count([...this.kept, ...this.turns.slice(dropped).flat(), ...pending]);
    const whole = await tokensWithout(0);
    if (whole <= window * 0.75) return false;
    if ((await tokensWithout(this.turns.length)) >= window) {
      throw quotaError(whole - this.usage, Math.max(0, Math.min(window, whole - 1) - this.usage));
    }
    if (this.turns.length === 0) return false;
    let dropped = 1;
    while (dropped < this.turns.length && (await tokensWithout(dropped)) > window / 2) dropped++;
    this.turns.splice(0, dropped);
    return true;
  }
}
