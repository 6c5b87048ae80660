// Each channel is convolved with its own taps. The state holds the inputs that came before, and then the last ones.
constexpr int TAPS = 4;
using Index = long long;  // to see a finding, make this an int

__global__ void conv1d(const float *x, const float *weight, float *state, float *y, long long batch, long long channels,
                       long long length, long long x_batch, long long x_channel, long long weight_channel,
                       long long state_batch, long long state_channel, long long y_batch, long long y_channel) {
    for (long long row = blockIdx.x; row < batch * channels; row += gridDim.x) {
        const long long entry = row / channels, channel = row % channels;
        const float *own_x = x + Index(entry * x_batch + channel * x_channel);
        const float *taps = weight + channel * weight_channel;
        float *own_state = state + entry * state_batch + channel * state_channel;
        float *own_y = y + entry * y_batch + channel * y_channel;
        const auto history = [&](long long at) { return at < TAPS - 1 ? own_state[at] : own_x[at - (TAPS - 1)]; };
        for (long long at = threadIdx.x; at < length; at += blockDim.x) {
            float sum = 0;
            for (int tap = 0; tap < TAPS; tap++) sum += history(at + tap) * taps[tap];
            own_y[at] = sum;
        }
        __syncthreads();  // the old state has been read
        if (threadIdx.x == 0)
            for (int at = 0; at < TAPS - 1; at++) own_state[at] = history(length + at);
    }
}
