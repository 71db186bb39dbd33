// Sending the camera and the gyro to the tracker, and getting each frame back with its scene.

const LONG_SIDE = 640, QUALITY = 0.7, MOST_AHEAD = 2, SILENCE_MS = 4000;

export class Stream {
  isRecording = false;
  #socket;
  #ahead = []; // the frames that await their scenes
  #spare = [];
  #gyro = [];

  constructor(video, onScene, onClose) {
    Object.assign(this, { video, onScene, onClose });
    addEventListener("devicemotion", ({ rotationRate: rate, timeStamp }) => {
      if (rate?.alpha == null) return;
      this.#gyro.push([timeStamp, ...[rate.alpha, rate.beta, rate.gamma].map((degrees) => (degrees * Math.PI) / 180)]);
      this.#gyro.splice(0, this.#gyro.length - 500);
    });
    const onFrame = (now, { captureTime }) => {
      video.requestVideoFrameCallback(onFrame);
      this.#send(captureTime ?? now);
    };
    video.requestVideoFrameCallback(onFrame);
    this.#connect();
  }

  #connect() {
    this.#ahead = [];
    this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/track`);
    this.#socket.onmessage = ({ data }) => {
      const frame = this.#ahead.shift();
      this.onScene(JSON.parse(data), frame.canvas, performance.now() - frame.sent);
      this.#spare.push(frame.canvas);
    };
    this.#socket.onclose = ({ code, reason }) => this.#lost(reason, code !== 1008);
  }

  #lost(reason, triesAgain) {
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.onClose(reason || "no network");
    if (triesAgain) setTimeout(() => this.#connect(), 1000);
  }

  #send(ms) {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    if (performance.now() - this.#ahead[0]?.sent > SILENCE_MS) return this.#lost("", true);
    if (this.#ahead.length >= MOST_AHEAD) return;
    const canvas = this.#spare.pop() ?? document.createElement("canvas");
    const { videoWidth: width, videoHeight: height } = this.video, scale = Math.min(LONG_SIDE / Math.max(width, height), 1);
    const size = [width, height].map((side) => Math.round(side * scale));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    canvas.getContext("2d", { alpha: false, willReadFrequently: true }).drawImage(this.video, 0, 0, ...size);
    // toBlob waits for the browser to be idle, which it never is here.
    const jpeg = atob(canvas.toDataURL("image/jpeg", QUALITY).split(",")[1]);
    const header = JSON.stringify({ ms, gyro: this.#gyro.splice(0), record: this.isRecording });
    const text = header + jpeg, message = new Uint8Array(4 + text.length);
    new DataView(message.buffer).setUint32(0, header.length);
    for (let place = 0; place < text.length; place++) message[4 + place] = text.charCodeAt(place);
    this.#socket.send(message);
    this.#ahead.push({ canvas, sent: performance.now() });
  }
}
