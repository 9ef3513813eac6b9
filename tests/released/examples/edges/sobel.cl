// The Sobel gradient's magnitude at each pixel of a grey image. Beyond the border, the
// nearest pixel repeats.

int pixel(__global const uchar *image, int x, int y, int width, int height) {
    return image[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)];
}

__kernel void sobel(__global const uchar *image, __global float *edges, int width, int height) {
    int x = (int)get_global_id(0);
    int y = (int)get_global_id(1);

    int across = 0;
    int down = 0;
    for (int side = -1; side <= 1; side++) {
        int weight = side == 0 ? 2 : 1;
        across += weight * (pixel(image, x + 1, y + side, width, height) -
                            pixel(image, x - 1, y + side, width, height));
        down += weight * (pixel(image, x + side, y + 1, width, height) -
                          pixel(image, x + side, y - 1, width, height));
    }
    edges[y * width + x] = sqrt((float)(across * across + down * down));
}
