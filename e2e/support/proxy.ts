import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, request } from "@playwright/test";
import { Program } from "./program";

/** nginx with TLS, in front of the server that `startUpstream` starts for its public URL. */
export async function startProxy(folder: string, startUpstream: (url: string) => Promise<string>) {
  // Held until nginx needs it, so that nothing else takes the port.
  const placeholder = createServer().listen(0, "127.0.0.1");
  await once(placeholder, "listening");
  const address = `127.0.0.1:${(placeholder.address() as AddressInfo).port}`;
  const url = `https://${address}`;

  const selfSigned = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout tls.key -out tls.crt";
  execFileSync("openssl", selfSigned.split(" "), { cwd: folder, stdio: "ignore" });
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  writeFileSync(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; events {}
     http {
       access_log off; ${temporary.join(" ")}
       server {
         listen ${address} ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;
         proxy_set_header Host $http_host;
         proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
         location / { proxy_pass ${await startUpstream(url)}; }
       }
     }`,
  );
  await once(placeholder.close(), "close");
  const program = new Program("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"], {}, folder);
  const client = await request.newContext({ ignoreHTTPSErrors: true });
  await expect(async () => expect(await client.get(`${url}/healthz`), program.output).toBeOK()).toPass({ timeout: 30_000 });
  await client.dispose();
  return { url, program };
}
