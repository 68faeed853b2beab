/** The commands that talk to a cluster. Their libraries take a second to load, so `--help` and `check-config` do without this file. */
export { approve } from './approve.js';
export { doctorWithBundle } from './bundle.js';
export { doctor } from './doctor.js';
export { expedite } from './expedite.js';
export { pause, recover, resume, rollback } from './fleet-commands.js';
export { history } from './history.js';
export { abort, release, retry } from './node-commands.js';
export { planCommand } from './plan.js';
export { requestReboot } from './reboot.js';
export { report } from './report.js';
export { describeContext, openSession } from './session.js';
export { explain, status } from './status.js';
export { keepObjects } from './stored-objects.js';
export { ui } from './ui.js';
export { prepareUninstall } from './uninstall.js';
