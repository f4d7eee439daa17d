// The first click of a double click may bring another button under the pointer. The second must not press that one.

let firstPressed: Element | null = null;

addEventListener(
  "click",
  (event) => {
    const pressed = (event.target as Element).closest("button");
    if (event.detail <= 1) firstPressed = pressed;
    if (!pressed || pressed === firstPressed) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
