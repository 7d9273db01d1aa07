// Asks the broker for figures, one request at a time, and only while the page can be seen.

const INTERVAL_MS = 1000;
// Beyond this the page asks less often, so that it costs the broker no more.
const ROWS_EACH_INTERVAL = 12000;
const PATIENCE_MS = 10000;

function troubleOf(status) {
  if (status === 401 || status === 403) return 'The broker no longer accepts this login.';
  return `The broker answered with status ${status}.`;
}

export class Feed {
  #intervalMs = INTERVAL_MS;
  #timer;
  #isAsking = false;
  #isWantedAgain = false;
  #followsGap = true;

  // ask() returns a question, which has a `query`. It comes back to answered() with the answer.
  constructor({ ask, answered, failed }) {
    Object.assign(this, { ask, answered, failed });
    document.addEventListener('visibilitychange', () => {
      this.#followsGap = true;
      this.refresh();
    });
  }

  async refresh() {
    clearTimeout(this.#timer);
    if (document.hidden) return;
    this.#isWantedAgain = this.#isAsking;
    if (this.#isAsking) return;
    const started = performance.now();
    this.#isAsking = true;
    try {
      await this.#exchange();
    } finally {
      this.#isAsking = false;
      const tookMs = performance.now() - started;
      const restMs = Math.max(this.#intervalMs - tookMs, this.#intervalMs / 2);
      this.#timer = setTimeout(() => this.refresh(), this.#isWantedAgain ? 0 : restMs);
    }
  }

  async #exchange() {
    const question = this.ask();
    // Not relative to the document, whose address may hold a password, which fetch refuses.
    const address = new URL(`page/data?${question.query}`, location.origin + location.pathname);
    const signal = AbortSignal.timeout(PATIENCE_MS + this.#intervalMs);
    let answer;
    try {
      const response = await fetch(address, { signal, cache: 'no-store' });
      if (!response.ok) return this.#fail(troubleOf(response.status));
      answer = await response.json();
    } catch {
      return this.#fail('The broker cannot be reached.');
    }
    const rows = Object.values(answer).reduce((sum, part) => sum + (part.rows?.length ?? 0), 0);
    this.#intervalMs = INTERVAL_MS * Math.max(1, Math.ceil(rows / ROWS_EACH_INTERVAL));
    this.answered(question, answer, this.#intervalMs, this.#followsGap);
    this.#followsGap = false;
  }

  #fail(trouble) {
    this.#followsGap = true;
    this.failed(trouble);
  }
}
