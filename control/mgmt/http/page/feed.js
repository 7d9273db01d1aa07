// Polls the broker for stats, one request at a time, and only while the page is visible.

const INTERVAL_MS = 1000;
// With more rows than this the page polls less often, which bounds the broker's load.
const ROWS_EACH_INTERVAL = 12000;
const TIMEOUT_MS = 10000;

// The reason for a 503 from a standby says where the primary is.
async function troubleOf(response) {
  const { status } = response;
  if (status === 401 || status === 403) return 'The broker no longer accepts this login.';
  const { reason } = status === 503 ? await response.json().catch(() => ({})) : {};
  if (typeof reason === 'string') return `No figures: ${reason}.`;
  return `The broker answered with status ${status}.`;
}

export class Feed {
  #intervalMs = INTERVAL_MS;
  #timer;
  #isAsking = false;
  #isWantedAgain = false;
  #followsGap = true;

  // ask() returns a question with a `query`. answered() gets that question back with its answer.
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
    // The document's own URL may hold a password, which fetch refuses, so do not use it as the
    // base.
    const address = new URL(`page/data?${question.query}`, location.origin + location.pathname);
    const signal = AbortSignal.timeout(TIMEOUT_MS + this.#intervalMs);
    let answer;
    try {
      const response = await fetch(address, { signal, cache: 'no-store' });
      if (!response.ok) return this.#fail(await troubleOf(response));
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
