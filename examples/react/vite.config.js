import react from "@vitejs/plugin-react";

// React and the AI SDK pass Vite's usual limit.
export default { plugins: [react()], build: { chunkSizeWarningLimit: 1000 } };
