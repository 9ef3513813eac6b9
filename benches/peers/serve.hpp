// The C++ peers' end of the protocol that peer.rs describes.

#include <chrono>
#include <cstdint>
#include <cstring>
#include <fcntl.h>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

struct Work {
    std::string variant, kernel, path;
    size_t count, width;
    unsigned depth;
    void *file;

    explicit Work(std::istream &request) {
        request >> variant >> kernel >> count >> width >> depth >> path;
        int fd = open(path.c_str(), O_RDWR);
        file = mmap(nullptr, 5 * 4 * count, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
        if (file == MAP_FAILED) throw std::runtime_error("cannot map " + path);
    }
    ~Work() { munmap(file, 5 * 4 * count); }
    float *part(int at) const { return (float *)file + at * count; }
};

template <class Side> int serve() {
    using Clock = std::chrono::steady_clock;
    struct Opened {
        Work work;
        Side side;
        explicit Opened(std::istream &request) : work(request), side(work) {}
    };
    std::map<int, Opened> opened;
    std::string verb;
    std::cout << std::endl;
    for (int id; std::cin >> verb >> id; std::cout << std::endl) {
        if (verb == "open") {
            opened.try_emplace(id, std::cin);
        } else if (verb == "time") {
            double seconds, spent = 0;
            std::cin >> seconds;
            std::vector<double> times;
            Side &side = opened.at(id).side;
            do {
                auto start = Clock::now();
                side.operate();
                spent += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
            } while (spent < seconds);
            for (double time : times) std::cout << time << ' ';
        } else {
            uint64_t sum = 0;
            for (float value : opened.at(id).side.result()) {
                uint32_t bits;
                std::memcpy(&bits, &value, sizeof bits);
                sum += bits;
            }
            opened.erase(id);
            std::cout << sum;
        }
    }
    return 0;
}
