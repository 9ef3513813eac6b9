step = saxpy.launch(a=0.5, x=x, y=tercet.inout(y), global_size=2)
cycle = rt.cycle(seconds=30)
cycle.write(x, np.float32([2, 4]))
cycle.run(step, iterations=100)
assert cycle.read(y).tolist() == [112, 224]
