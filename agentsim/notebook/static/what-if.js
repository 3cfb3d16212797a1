export const whatIf = (app, _slot, step) => app.changeAt(step);
