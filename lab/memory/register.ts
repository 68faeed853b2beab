/** Puts the stand-ins in place outside Jest. Import whatever uses them dynamically, after this file. */
import { registerHooks } from 'node:module';
import { STAND_INS } from './stand-ins.js';

const replaced = new Map<string, string>();

registerHooks({
  resolve(specifier, context, nextResolve) {
    const resolved = nextResolve(specifier, context);
    // Whatever uses `require` keeps the real module, as it does in Jest.
    const url = context.conditions.includes('import') ? replaced.get(resolved.url) : undefined;
    return url ? { url, format: 'module' } : resolved;
  },
});

for (const [module, standIn] of STAND_INS) {
  await import(standIn);
  replaced.set(import.meta.resolve(module), import.meta.resolve(standIn));
}
