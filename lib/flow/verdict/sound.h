/* Judging synthesized sound by its spectrogram. A vocoder chooses its own phases, and the least
 * error moves them. The waveform then has little in common with the float one, but sounds alike. */
#ifndef FXQ_FLOW_VERDICT_SOUND_H
#define FXQ_FLOW_VERDICT_SOUND_H

#include "ir/graph.h"

/* Whether the output of that call is a long signal which the graph makes from much shorter inputs,
 * by convolving along one axis. A filter or a denoiser is given its phases, and must keep them. */
bool is_synthesized_sound(const fxq_graph *g, const fxq_tensor *inputs, const fxq_tensor *output);

/* The mean square of the difference in decibels, over the frames and bands that can be heard in
 * either. The shorter signal is taken to end in silence. */
double squared_spectral_distance(fxq_context *ctx, const fxq_tensor *exact,
                                 const fxq_tensor *actual);

#endif
