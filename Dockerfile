# Any Debian or Ubuntu image will do as the base.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY .ci/setup .ci/setup
COPY .ci/packages/build .ci/packages/build
RUN .ci/setup build && apt-get install -y --no-install-recommends make
COPY LICENSE ./
COPY Makefile ./
COPY core core
COPY api api
COPY server server
RUN make -j"$(nproc)" install DESTDIR=/out CFLAGS='-O2 -fstack-protector-strong' \
    CPPFLAGS=-D_FORTIFY_SOURCE=2 LDFLAGS='-s -Wl,-z,relro,-z,now'
# The packages of the libraries that it loads, whose names differ from one release to the next.
RUN ldd /out/usr/local/bin/attnd | awk '/=>/ { print $3 }' | xargs realpath | sed 's|^/usr|*|' \
    | xargs dpkg-query --search | grep -v '^diversion' | cut -d : -f 1 | sort -u >/out/packages

FROM ${BASE}
COPY --from=build /out/packages /usr/local/share/attnd/packages
# OpenBLAS brings a copy of LAPACK, which attnd never loads.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /usr/local/share/attnd/packages \
        apt-get install -y --no-install-recommends ca-certificates \
    && apt-get clean \
    && rm -rf /usr/lib/*/openblas-*/liblapack.so.3 /var/lib/apt/lists/* /var/cache/debconf/*-old \
    && useradd --no-log-init --uid 10001 --home-dir /cache --shell /usr/sbin/nologin attnd \
    && install -d -o attnd -g root -m 775 /cache
COPY --from=build /out/usr/local /usr/local

# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
ENV ATTND_HOST=0.0.0.0 HF_HOME=/cache
VOLUME /cache
EXPOSE 8080
# The port opens once the models are loaded, and the first start has to download them.
HEALTHCHECK --interval=10s --timeout=6s --start-period=15m CMD ["attnd", "health"]
ENTRYPOINT ["attnd"]
