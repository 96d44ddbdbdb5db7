// How the probe meets the skin, in words.

const [LIFTED_MM, TOO_DEEP_MM] = [2, 12];

/** From a pane's `contact`: { text, off }, where `off` says that no hand could hold the probe there. */
export function describeContact(contact) {
  if (!contact) return { text: "", off: false };
  const { lift_mm, touching, depth_mm, force_n, skin_known } = contact;
  if (skin_known < 0.25) return { text: "skin unknown here", off: false };
  if (lift_mm >= LIFTED_MM && touching < 0.5) return { text: `lifted ${lift_mm.toFixed(0)} mm`, off: true };
  if (depth_mm >= TOO_DEEP_MM) return { text: `${depth_mm.toFixed(0)} mm under the skin`, off: true };
  return { text: `force ${force_n.toFixed(1)} N`, off: false };
}
