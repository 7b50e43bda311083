"""PSNR, SSIM, LPIPS and the camera check."""
