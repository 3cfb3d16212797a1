// Whether a widget still has the kernel that made it.

const LOOK_EVERY = 1000; // ms. A kernel that is shut down tells its widgets nothing.
const GONE =
  "This panel's kernel has gone, so it only shows the run as it was. To go on, run the " +
  "notebook's cells again. On a page with no cells, reload it.";
const AWAY = "The connection to the kernel is lost. If it does not come back, reload the page.";

export const isDetached = (host) => Boolean(host.closest(".jupyter-widgets-disconnected"));

/** Calls `tell(message, isForGood)` as things change. Returns the function that ends that. */
export function watchKernel(model, host, tell) {
  const first = model.widget_manager?.kernel;
  let [said, hasRestarted] = ["", false];
  const onStatus = (_, status) => (hasRestarted ||= /restarting|dead/.test(status));
  first?.statusChanged?.connect(onStatus);
  function look() {
    const kernel = model.widget_manager?.kernel;
    const isGone = hasRestarted || isDetached(host) || kernel === null || kernel?.id !== first?.id;
    const isAway = kernel && kernel.connectionStatus !== "connected";
    const message = isGone || said === GONE ? GONE : isAway ? AWAY : "";
    if (message !== said) tell(message, message === GONE);
    said = message;
  }
  if (isDetached(host)) look();
  const timer = setInterval(look, LOOK_EVERY);
  return () => {
    clearInterval(timer);
    first?.statusChanged?.disconnect(onStatus);
  };
}
