/** Writes the files that follow from the config schema and from package.json. A test fails when they are out of date. */
import { writeFileSync } from 'node:fs';
import { generatedFiles } from './generated-files.js';

for (const [path, text] of Object.entries(generatedFiles())) writeFileSync(path, text);
