/** The little that this example uses; @types/chrome has the rest. */
declare namespace chrome.runtime {
  interface Port {
    postMessage(message: unknown): void;
    onMessage: { addListener(listener: (message: never) => void): void };
    onDisconnect: { addListener(listener: () => void): void };
  }
  function connect(): Port;
  const onConnect: { addListener(listener: (port: Port) => void): void };
}
