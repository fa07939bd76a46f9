import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { expect } from "@playwright/test";
import { simpleParser } from "mailparser";
import { SMTPServer } from "smtp-server";

export interface Mail {
  subject: string;
  text: string;
}

/** An SMTP server on loopback that is not the project's own. */
export class Mailbox {
  private readonly received: Mail[] = [];
  private readonly server = new SMTPServer({
    authOptional: true,
    disableReverseLookup: true,
    disabledCommands: ["STARTTLS"],
    closeTimeout: 1,
    onData: (stream, _session, done) => {
      simpleParser(stream).then(({ subject = "", text = "" }) => {
        this.received.push({ subject, text });
        done();
      }, done);
    },
  });

  /** Returns its URL. */
  async open(): Promise<string> {
    // A test ends by killing its servers, and one that is sending a mail then resets its connection.
    this.server.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code !== "ECONNRESET" && error.code !== "EPIPE") throw error;
    });
    const listener = this.server.listen(0, "127.0.0.1");
    await once(listener, "listening");
    return `smtp://127.0.0.1:${(listener.address() as AddressInfo).port}`;
  }

  close(): Promise<void> {
    return new Promise((closed) => this.server.close(closed));
  }

  get connections(): number {
    return this.server.connections.size;
  }

  clear(): void {
    this.received.length = 0;
  }

  about(subject: string): Mail[] {
    return this.received.filter((mail) => mail.subject.includes(subject));
  }

  /** Waits for the `nth` mail about `subject`, counting from one. */
  async waitFor(subject: string, nth = 1, timeout?: number): Promise<Mail> {
    await expect.poll(() => this.about(subject).length, { message: subject, timeout }).toBeGreaterThanOrEqual(nth);
    return this.about(subject)[nth - 1]!;
  }
}

export const linkIn = (mail: Mail): string => /^http\S+$/m.exec(mail.text)![0];
export const codeIn = (mail: Mail): string => /^\w{4}-\w{4}-\w{4}$/m.exec(mail.text)![0];
