import { readFileSync } from 'node:fs';

/** Everything else takes these from package.json. Scripts run in the checkout's root. */
export const { version: VERSION, description: DESCRIPTION } = JSON.parse(readFileSync('package.json', 'utf8')) as {
  version: string;
  description: string;
};
