import { once } from 'node:events';

const lead = (role) => async (term) => {
  console.log(`leading ${role} with token ${term.token}`);
  await once(term.signal, 'abort');
  console.log(`no longer leading ${role}`);
};

export const roles = { invoices: lead('invoices'), reminders: lead('reminders') };
