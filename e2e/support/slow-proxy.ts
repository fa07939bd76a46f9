import { once } from "node:events";
import { createServer, request, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** Passes each request on at once, and can hold back the answers to posts. */
export class SlowProxy {
  url = "";
  /** Whether the answer to each post is held for a second. */
  isSlow = false;
  private readonly server = createServer((incoming, outgoing) => this.forward(incoming, outgoing));
  private onNextAnswer: (() => void) | undefined;

  constructor(public upstream: string) {}

  async open(): Promise<void> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Holds the answer to the next post until the browser gives up on it. Resolves when the server has answered. */
  holdNextAnswer(): Promise<void> {
    return new Promise((resolve) => (this.onNextAnswer = resolve));
  }

  async close(): Promise<void> {
    this.server.closeAllConnections();
    await once(this.server.close(), "close");
  }

  private forward(incoming: IncomingMessage, outgoing: ServerResponse): void {
    const { method, headers } = incoming;
    const passed = request(this.upstream + incoming.url, { method, headers, agent: false });
    passed.on("response", (answer) => void this.deliver(answer, outgoing, method === "POST"));
    passed.on("error", () => (outgoing.headersSent ? outgoing.destroy() : outgoing.writeHead(502).end("Bad gateway")));
    outgoing.on("close", () => passed.destroy());
    incoming.pipe(passed);
  }

  private async deliver(answer: IncomingMessage, outgoing: ServerResponse, isPost: boolean): Promise<void> {
    if (isPost && this.onNextAnswer) {
      this.onNextAnswer();
      this.onNextAnswer = undefined;
      return;
    }
    if (isPost && this.isSlow) await sleep(1000);
    answer.pipe(outgoing.writeHead(answer.statusCode!, answer.rawHeaders));
  }
}
