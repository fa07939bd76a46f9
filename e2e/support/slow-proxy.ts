import { once } from "node:events";
import { createServer, request, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/** A proxy that can hold back a post, or its answer. */
export class SlowProxy {
  url = "";
  /** Whether the answer to each post is held for a second. */
  isSlow = false;
  private readonly server = createServer((incoming, outgoing) => this.forward(incoming, outgoing));
  private onNextAnswer: (() => void) | undefined;
  private onNextPost: ((release: () => Promise<unknown>) => void) | undefined;

  constructor(public upstream: string) {}

  async open(): Promise<void> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Holds the answer to the next post until the browser gives up on it. Resolves when the server has answered. */
  holdNextAnswer(): Promise<void> {
    return new Promise((resolve) => (this.onNextAnswer = resolve));
  }

  /** Holds the next post itself. Resolves with a function that passes it on, and drops its answer. */
  holdNextPost(): Promise<() => Promise<unknown>> {
    return new Promise((resolve) => (this.onNextPost = resolve));
  }

  async close(): Promise<void> {
    this.server.closeAllConnections();
    await once(this.server.close(), "close");
  }

  private forward(incoming: IncomingMessage, outgoing: ServerResponse): void {
    const { method, headers } = incoming;
    const pass = () => request(this.upstream + incoming.url, { method, headers, agent: false });
    const hold = this.onNextPost;
    if (method === "POST" && hold) {
      this.onNextPost = undefined;
      void buffer(incoming).then((body) => hold(() => once(pass().end(body), "response")));
      return;
    }
    const passed = pass();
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
