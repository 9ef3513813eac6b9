// HPX's async_replicate_vote with three replicas of `churn`.

#include "serve.hpp"
#include <hpx/hpx_main.hpp>
#include <hpx/modules/resiliency.hpp>

class Side {
    using Values = std::vector<float>;
    const Work &work;
    Values winner;

    Values churn() const {
        Values out(work.count);
        for (size_t at = 0; at < work.count; at++) {
            float value = work.part(1)[at], step = work.part(0)[at];
            for (unsigned i = 0; i < work.depth; i++) value = value * 0.99999f + step;
            out[at] = value;
        }
        return out;
    }

  public:
    explicit Side(const Work &work) : work(work) {}

    void operate() {
        auto vote = [](std::vector<Values> &&all) {
            if (all.at(0) != all.at(1) || all.at(0) != all.at(2))
                throw std::runtime_error("the three outputs differ");
            return std::move(all[0]);
        };
        winner = hpx::resiliency::experimental::async_replicate_vote(3, vote, [this] {
                     return churn();
                 }).get();
    }

    Values result() { return winner; }
};

int main() { return serve<Side>(); }
