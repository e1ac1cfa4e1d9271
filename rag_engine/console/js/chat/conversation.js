// One thread's turns and its reply in progress. It outlives the screen, so a reply goes on while the user looks elsewhere.

import { api, path, streamTurn } from "../api.js";
import { readDraft, writeDraft } from "../drafts.js";
import { findPersona, loadPersonas, loadThreads, nameOf, personaPath, session } from "../session.js";
import { shorten } from "../ui/format.js";

const TITLE_CHARS = 60;
const PAGE_TURNS = 200;
const PERSONA = "rag-engine.persona";

const opened = new Map();
// The service drops a turn whose client has left.
addEventListener("pagehide", () => opened.forEach((conversation) => conversation.giveBack()));

/** `thread` is an item of the thread list, or null for a conversation that has not begun. */
export async function openConversation(thread) {
  const conversation = opened.get(thread?.thread_id) ?? new Conversation(thread);
  if (!thread) await conversation.assign(findPersona(preferredPersona()) ? preferredPersona() : conversation.persona);
  else if (!conversation.pending) await conversation.load(thread);
  return conversation;
}

/** Moves what was typed in a thread that is gone to the next new chat. Says whether there was anything. */
export function rescueDraft(id) {
  const typed = readDraft(`chat.${id}`);
  if (typed) writeDraft("chat.null", [readDraft("chat.null"), typed].filter(Boolean).join("\n\n"));
  writeDraft(`chat.${id}`, null);
  return Boolean(typed);
}

/** The persona with which the next new conversation starts. */
export const preferPersona = (id) => sessionStorage.setItem(PERSONA, id);

const preferredPersona = () => sessionStorage.getItem(PERSONA);

// crypto.randomUUID exists only on HTTPS and loopback.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * The exchanges that are only in the transcript, as those from before an upgrade are. They have no trace.
 * A reply that the first turn regenerated is older than that turn too, and is left out.
 */
function loggedBefore(first, lines, persona) {
  const earlier = lines.filter((line) => !first || new Date(line.created_at) < new Date(first.created_at));
  return earlier
    .map((line, index) => ({ line, asked: earlier[index - 1] }))
    .filter(
      ({ line, asked }) => line.role === "assistant" && asked?.role === "user" && asked.content !== first?.message,
    )
    .map(({ line, asked }) => ({ message: asked.content, answer: line.content, persona_id: persona }));
}

/** Fires "thread" when it gets its id, "text" as a reply grows, "reply" when one is complete, and "change" for the rest. */
class Conversation extends EventTarget {
  turns = [];
  hasEarlier = false;
  /** {message, regenerate, text} while a reply is awaited. */
  pending = null;
  /** {error, retry} after a turn that failed. */
  failed = null;
  /** What a character opens with, and before the first message the greetings to choose it from. */
  greeting = null;
  greetings = [];
  /** Why nothing more can be sent: the thread or its persona was deleted elsewhere. */
  gone = null;
  #unanswered = null;
  #stopper = null;

  constructor(thread) {
    super();
    this.id = thread?.thread_id ?? null;
    this.persona = "default";
  }

  /** What is typed and not yet sent. It survives a reload. */
  get draft() {
    return readDraft(`chat.${this.id}`) ?? "";
  }

  set draft(text) {
    writeDraft(`chat.${this.id}`, text);
  }

  async load(thread) {
    this.persona = thread.persona_id ?? this.persona;
    this.turns = await this.#page(null);
    this.persona = thread.persona_id ?? this.turns.at(-1)?.persona_id ?? this.persona;
    this.gone = null;
    opened.set(this.id, this);
  }

  async loadEarlier() {
    const [first] = this.turns;
    const earlier = await this.#page(first);
    if (this.turns[0] === first) this.turns = [...earlier, ...this.turns];
  }

  /** The turns before `next`. Only the page that reaches the thread's start can tell what the transcript adds. */
  async #page(next) {
    const read = (part, query) =>
      api(path`/threads/${this.id}/${part}`, { query: { user_id: session.user, ...query } });
    const turns = await read("turns", { limit: PAGE_TURNS + 1, before: next?.created_at });
    this.hasEarlier = turns.length > PAGE_TURNS;
    if (this.hasEarlier) return turns.slice(1);
    const lines = await read("messages");
    this.greeting = lines[0]?.role === "assistant" ? lines[0].content : null;
    return [...loggedBefore(turns[0] ?? next, lines, this.persona), ...turns];
  }

  async assign(persona) {
    try {
      if (!this.id) await this.#offerGreetings(persona);
      else if (await this.checkExists())
        await api(path`/threads/${this.id}/persona`, { body: { user_id: session.user, persona_id: persona } });
      this.persona = persona;
      preferPersona(persona);
    } finally {
      this.#emit("change");
    }
  }

  /** The service would quietly make a deleted thread or persona anew, so this is asked before it is written to. */
  async checkExists() {
    const name = nameOf(this.persona);
    const thread = this.id && (await loadThreads()).find((each) => each.thread_id === this.id);
    let gone = this.id && !thread ? "This thread was deleted or archived elsewhere." : null;
    // A thread that outlives its persona is given to another.
    if (!gone && thread?.persona_id !== this.persona) {
      await loadPersonas();
      if (!findPersona(this.persona)) gone = `${name} was deleted elsewhere.`;
    }
    if (gone !== this.gone) {
      this.gone = gone;
      this.#emit("change");
    }
    return !gone;
  }

  chooseGreeting(step) {
    const { greetings } = this;
    this.greeting = greetings.at((greetings.indexOf(this.greeting) + step) % greetings.length);
    this.#emit("change");
  }

  async #offerGreetings(persona) {
    const hasCard = findPersona(persona)?.definition.extensions.character_card;
    this.greetings = hasCard ? [...new Set((await api(`${personaPath(persona)}/greetings`)).greetings)] : [];
    this.greeting = this.greetings[0] ?? null;
    this.gone = null;
  }

  send(message) {
    return this.#run(message, false);
  }

  regenerate() {
    return this.#run(this.turns.at(-1).message, true);
  }

  stop() {
    this.#stopper?.abort();
  }

  /** Puts the message that has had no answer back in front of whatever was typed since. */
  giveBack() {
    if (this.pending && !this.pending.regenerate)
      this.draft = [this.pending.message, this.draft].filter(Boolean).join("\n\n");
    this.pending = null;
  }

  async #run(message, regenerate) {
    if (this.pending) return;
    if (!regenerate && this.draft.trim() === message) this.draft = "";
    this.pending = { message, regenerate, text: "" };
    this.failed = null;
    this.#stopper = new AbortController();
    this.#emit("change");
    try {
      if (!(await this.checkExists())) throw new Error(this.gone);
      if (!this.id) await this.#begin(message);
      const turn = await this.#ask(message, regenerate);
      this.turns = [...(regenerate ? this.turns.slice(0, -1) : this.turns), turn];
      this.#emit("reply");
    } catch (error) {
      this.giveBack();
      const retry = () => (regenerate ? this.regenerate() : this.send(this.draft.trim() || message));
      if (!this.#stopper.signal.aborted && !this.gone) this.failed = { error, retry, kept: !regenerate };
    }
    this.pending = null;
    this.#emit("change");
  }

  async #begin(message) {
    const body = { user_id: session.user, persona_id: this.persona, title: shorten(message, TITLE_CHARS) };
    const { thread_id: id } = await api("/threads/new", { body: { ...body, greeting: this.greeting ?? "" } });
    this.greetings = [];
    const typed = this.draft;
    this.draft = "";
    this.id = id;
    this.draft = typed;
    opened.set(id, this);
    this.#emit("thread");
  }

  async #ask(message, regenerate) {
    const persona = this.persona;
    const body = { user_id: session.user, persona_id: persona, thread_id: this.id, message, regenerate, log: true };
    // A second try has the first one's key: if only the answer was lost, the turn is not counted twice.
    const attempt = JSON.stringify(body);
    if (this.#unanswered?.attempt !== attempt) this.#unanswered = { attempt, key: randomKey() };
    const reply = await streamTurn(body, {
      headers: { "Idempotency-Key": this.#unanswered.key },
      signal: this.#stopper.signal,
      onText: (text) => {
        this.pending.text = text;
        this.#emit("text");
      },
    });
    this.#unanswered = null;
    return { ...reply, message, created_at: new Date().toISOString(), persona_id: persona };
  }

  #emit(name) {
    this.dispatchEvent(new Event(name));
  }
}
