"use strict";
// Entry point of the self-contained page, which embeds its transcript and audio.

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

{
  const transcript = JSON.parse(document.getElementById("transcript").textContent);
  const viewer = new Viewer(document.body, transcript);
  const audio = document.getElementById("audio").textContent;
  if (audio) viewer.setAudio(new Blob([decodeBase64(audio)], { type: "audio/webm" }));
  const seekToFragment = () => {
    const time = Number.parseFloat(new URLSearchParams(location.hash.slice(1)).get("t"));
    if (Number.isFinite(time)) viewer.seek(time);
  };
  addEventListener("hashchange", seekToFragment);
  seekToFragment();
}
