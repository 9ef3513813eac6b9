// A Kalman filter for a position and a speed, from measured positions. It knows nothing of Tercet.

#include <Eigen/Dense>
#include <cstdint>

extern "C" int track(double dt, const double *positions, uint64_t n, double *state,
                     double *covariance) {
  Eigen::Map<Eigen::Vector2d> x(state);
  Eigen::Map<Eigen::Matrix2d> p(covariance);
  const Eigen::Matrix2d step{{1, dt}, {0, 1}}, noise = 1e-4 * Eigen::Matrix2d::Identity();
  for (uint64_t i = 0; i < n; i++) {
    if (!std::isfinite(positions[i])) return 1;
    x = step * x;
    p = step * p * step.transpose() + noise;
    const Eigen::Vector2d gain = p.col(0) / (p(0, 0) + 0.01);
    x += gain * (positions[i] - x(0));
    p -= (gain * p.row(0)).eval();
  }
  return 0;
}
