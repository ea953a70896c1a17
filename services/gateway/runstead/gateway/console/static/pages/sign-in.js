// Shown at any address while nobody is signed in, so that a deep link still leads where it pointed.

import { signIn } from "../api/session.js";
import { Field, Form } from "../ui/forms.js";
import { html, useEffect } from "../ui/preact.js";
import { Brand } from "../ui/shell.js";
import { Problem } from "../ui/states.js";

export function SignInPage({ reason }) {
  useEffect(() => void (document.title = "Sign in · Runstead"), []);
  return html`<main class="sign-in">
    <${Brand} />
    <div class="card card-body">
      <h1>Sign in</h1>
      <${Form} onSubmit=${({ token }) => signIn(token)}>
        <${Field} label="Token" name="token" type="password" autocomplete="off" autofocus required
          hint="A bearer token from your identity provider. It is kept in this tab only." />
        <${Problem} error=${reason && { message: reason }} />
        <button class="primary">Sign in</button>
      <//>
    </div>
    <p class="muted">On your own machine, <code>runstead dev</code> prints a link that is already signed in.</p>
  </main>`;
}
