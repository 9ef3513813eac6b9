// Black-Scholes prices of European options. A GPU's and a CPU's own `exp` and `log` differ in
// their last bits. A portable kernel's do not, so unlike devices can vote exactly.

typedef struct { float spot, strike, years, volatility; } Option;
typedef struct { float call, put; } Prices;

// The normal distribution function: 1/2 + density(x) * (x + x^3 / 3 + x^5 / (3 * 5) + ...).
float normal(float x) {
    x = clamp(x, -5.5f, 5.5f);
    float square = x * x, series = 0;
    for (int n = 95; n > 0; n -= 2) series = (1 + series * square) / n;
    return clamp(0.5f + exp(-square / 2) / sqrt(2 * M_PI_F) * x * series, 0, 1);
}

__kernel void price(__global const Option *book, __global Prices *prices, float interest) {
    int i = get_global_id(0);
    Option option = book[i];
    float strike_today = option.strike * exp(-interest * option.years);
    float spread = option.volatility * sqrt(option.years);
    float d1 = log(option.spot / strike_today) / spread + spread / 2, d2 = d1 - spread;

    prices[i].call = option.spot * normal(d1) - strike_today * normal(d2);
    prices[i].put = prices[i].call - option.spot + strike_today;
}
