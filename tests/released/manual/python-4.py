def prepare(rt):
    saxpy, y = rt.kernel("saxpy", portable=SAXPY), rt.zeros(2, np.float32)

    def run():
        y.write(np.float32([10, 20]))
        saxpy(2.0, np.float32([1, 2]), tercet.inout(y), global_size=2)
        return y.numpy()

    return run


summary = tercet.campaign(prepare, 10, mix="data")
assert summary["protected"]["silent"] == 0
