let saxpy = tercet::Source::rust("saxpy", |call| {
    let (a, x, y) = (call.scalar::<f32>(0)?, call.input::<f32>(1)?, call.output::<f32>(2)?);
    y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
    Ok(())
});
