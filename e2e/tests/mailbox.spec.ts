import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { expect, test } from "@playwright/test";
import { Mailbox } from "../support/mailbox";

test("the suite's mailbox outlives a sender that is killed in the middle of a mail", async () => {
  const mailbox = new Mailbox();
  const socket = connect(Number(new URL(await mailbox.open()).port), "127.0.0.1");
  const answers = createInterface(socket);
  await once(answers, "line");
  for (const command of ["HELO sender", "MAIL FROM:<sender@example.com>"]) {
    socket.write(`${command}\r\n`);
    expect(String(await once(answers, "line"))).toMatch(/^250/);
  }

  socket.resetAndDestroy();
  await expect.poll(() => mailbox.connections).toBe(0);
  await mailbox.close();
});
