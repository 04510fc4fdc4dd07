"use strict";
// Converts the microphone's samples to 16-bit PCM, and posts them in pieces of about 80 ms.

const PIECE_SECONDS = 0.08;

class PcmCapture extends globalThis.AudioWorkletProcessor {
  #samples = [];

  constructor() {
    super();
    this.port.onmessage = () => {
      this.#postSamples();
      this.port.postMessage(null);
    };
  }

  process([[input = []]]) {
    for (const sample of input) this.#samples.push(32767 * Math.max(-1, Math.min(sample, 1)));
    if (this.#samples.length >= PIECE_SECONDS * globalThis.sampleRate) this.#postSamples();
    return true;
  }

  #postSamples() {
    if (this.#samples.length) this.port.postMessage(Int16Array.from(this.#samples.splice(0), Math.round));
  }
}

globalThis.registerProcessor("pcm-capture", PcmCapture);
